"""The model, its file and its calculus."""
