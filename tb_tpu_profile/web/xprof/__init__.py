"""XProf's tools in XProf's shapes: one module each, with `answer(profile, params)`."""
