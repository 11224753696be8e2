"""What an operator does to instances: pause, retry, upgrade, fork, prune and erase them."""
