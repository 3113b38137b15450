"""The scorecard: one data model, saved as JSON and rendered to HTML, Markdown and the terminal."""
