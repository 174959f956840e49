"""What each verb does: one module for each group of verbs."""
