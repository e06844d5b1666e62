"""The text that a browser would show."""

from selectolax.lexbor import LexborHTMLParser

_HIDDEN = ["script", "style", "template", "title"]
# Tags that start a new line or cell. Any other may stand inside a word: fr<b>ee</b>.
_BREAKS = (
    "address,article,aside,blockquote,br,button,caption,center,dd,details,div,dl,dt,fieldset,figcaption,"
    "figure,footer,form,h1,h2,h3,h4,h5,h6,header,hr,img,input,legend,li,main,nav,ol,option,p,pre,section,"
    "summary,table,td,textarea,th,tr,ul"
)


def visible_text(html: str) -> str:
    """
    >>> visible_text("<p>fr<b>ee</b></p><p>fish &amp; chips</p><script>x()</script>").split()
    ['free', 'fish', '&', 'chips']
    """
    tree = LexborHTMLParser(html)
    tree.strip_tags(_HIDDEN)
    for node in tree.css(_BREAKS):
        node.insert_before(" ")
        node.insert_after(" ")
    return tree.text()
