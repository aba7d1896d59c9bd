"""What the Recipe page chooses from, and what a change to a recipe would have done."""
