"""Results for people and programs to read: terminal, text formats, plots and HTML."""
