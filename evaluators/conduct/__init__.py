"""What an edit may not newly do, where it shares a process with the code that scores it."""
