"""Where a run works and what it leaves: executors, resumable folders and progress. It knows neither method."""
