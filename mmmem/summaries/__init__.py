"""The text tier consolidated. It is made when it is read, so nothing stale outlasts an edit."""
