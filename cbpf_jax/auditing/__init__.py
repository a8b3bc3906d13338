"""The audit: is a set poisoned, and which of its images are safe?"""
