"""Modelled cycles on an Arm core, against ACL and XNNPACK."""
