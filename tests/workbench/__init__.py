"""A package, so that its tests share one browser and no other test meets its event loop."""
