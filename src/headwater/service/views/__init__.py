"""What front ends show. Each of these encodes to the public JSON as it is.

Fields may be added here, and never removed or renamed.
"""
