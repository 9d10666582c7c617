"""Files that are copied into the sandbox. Each stands alone, since Skerry itself may be unreadable there."""
