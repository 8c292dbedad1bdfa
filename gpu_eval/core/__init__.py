"""What both backends share: the question, the answer, and the arithmetic."""
