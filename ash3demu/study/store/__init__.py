"""The record of a study and its results. All SQL is here."""
