"""Column roles and cell types: ids, numbers and categories."""
