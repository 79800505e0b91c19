"""Where each token lies in its text. Encoding knows nothing of this, and so does not pay for it."""
