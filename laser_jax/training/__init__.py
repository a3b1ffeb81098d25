"""The one trainer. It knows a Task, never a laser."""
