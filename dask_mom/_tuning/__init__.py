"""Cross-validation: folds that are never gathered, and fits that share their passes."""
