"""Results as files for people: contact sheets, plots, and text documents."""
