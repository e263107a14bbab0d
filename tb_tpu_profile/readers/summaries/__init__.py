"""The ready-made results that profilers saved before they saved xplanes."""
