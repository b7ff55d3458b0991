"""The live page. A message goes one way:

subscriber → routes → fleet → asset → views → server
"""
