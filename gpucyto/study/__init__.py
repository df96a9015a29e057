"""The Run, its folder, and all that reads one: tests, figures and the report. It knows neither method."""
