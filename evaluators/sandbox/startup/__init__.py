"""This folder is on the path of every Python in the sandbox, so it holds nothing but sitecustomize."""
