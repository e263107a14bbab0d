from tb_tpu_profile.cli.main import main

if __name__ == "__main__":
    main()
