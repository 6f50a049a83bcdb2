"""The page in the browser, on which people see a count, correct it, recount and label."""
