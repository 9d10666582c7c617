"""Scripts for the candidates' interpreter, which has this folder on its path and may lack the rest of Skerry."""
