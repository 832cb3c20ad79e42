"""Arrays and frames that the user holds, in memory or lazily."""
