"""The job API: everything that job code may use."""
