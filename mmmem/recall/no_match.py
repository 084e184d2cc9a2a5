def believed(scope, scores, encoder, rules):
    return True
