"""Image files, folders and npz archives."""
