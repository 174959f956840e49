"""The models that Remit uses unless told otherwise, each at the revision that was measured."""

MULTILINGUAL = "ibm-granite/granite-embedding-107m-multilingual"
ENGLISH = "ibm-granite/granite-embedding-30m-english"
NAMES = "dslim/bert-base-NER"

REVISIONS = {
    MULTILINGUAL: "d6cffd338414d6a1c1f5decfad5fec62eebc90d5",
    ENGLISH: "9b5b096411652ec1189c68fcfb90d0a82c5b45af",
    NAMES: "d1a3e8f13f8c3566299d95fcfc9a8d2382a9affc",
}
