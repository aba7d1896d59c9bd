"""What `sorter bench --peers` compares with. Each runs in processes of its own."""
