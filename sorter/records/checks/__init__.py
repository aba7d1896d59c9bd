"""What people check by hand: audits of the bins, and shift tests."""
