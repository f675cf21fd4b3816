"""What hmpd stores and reads back: models and sample streams."""
