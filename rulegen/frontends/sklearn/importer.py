from rulegen.frontends.fitted.pickles import open_pickle as open_pickle
