"""Small tools that the other packages share: files, threads, progress bars and windows."""
