"""muraldata"""
