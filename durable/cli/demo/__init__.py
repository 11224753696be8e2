"""`durable demo`: a small shop, and a worker that is killed while it takes an order."""
