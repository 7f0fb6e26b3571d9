"""What transactions are judged against: rates, merchants, customers and labels."""
