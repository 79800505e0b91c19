"""What workers do, as plain functions. Never imports Beam."""
