"""The part of recipe that runs inside a job."""
