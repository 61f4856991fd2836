"""On the Runs page, the user finds, compares, resumes and replays earlier runs."""
