"""Models for playlists with titles and artists."""
