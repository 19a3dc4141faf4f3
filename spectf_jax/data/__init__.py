"""The panel, its notes and events, windows and scaling."""
