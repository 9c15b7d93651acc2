"""What a log is: its columns, labels and episodes, and the checks on them."""
