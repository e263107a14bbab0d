"""Small recorded runs and a live job, for trying the tab."""
