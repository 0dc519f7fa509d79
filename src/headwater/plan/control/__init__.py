"""Where runs are made and stopped: for wants, and at the command of people and steps."""
