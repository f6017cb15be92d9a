import coresync.nki

coresync.nki.install()
