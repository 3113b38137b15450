"""What every other package uses: errors, files, secrets and the terminal."""
