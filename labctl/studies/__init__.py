"""The science of the studies: design, variable selection and yield. See docs/studies.md."""
