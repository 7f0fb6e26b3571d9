"""The engines that run the DataFrame code, and the exchange of rows with them."""
