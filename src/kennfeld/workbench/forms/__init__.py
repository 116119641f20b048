"""The forms of the page, derived from the JSON schema of a study."""
